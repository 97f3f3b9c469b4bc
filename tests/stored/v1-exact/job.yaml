model_configs:
  - {alias: writer, model: m, provider: local, skip_health_check: true}
seed_config:
  source: {seed_type: local, path: seeds.jsonl}
columns:
  - {name: code, column_type: sampler, sampler_type: uuid, params: {prefix: c, short_form: true}, drop: true}
  - {name: answer, column_type: llm-text, model_alias: writer, prompt: "Ask {{ id }} {{ code }}"}
processors:
  - {name: chat, processor_type: schema_transform, template: {text: "{{ answer }}"}}
