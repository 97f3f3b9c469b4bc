model_configs:
  - {alias: writer, model: m, provider: local, skip_health_check: true}
columns:
  - {name: topic, column_type: sampler, sampler_type: category, params: {values: [tides, moss, glass]}}
  - name: verdict
    column_type: llm-judge
    model_alias: writer
    prompt: Rate {{ topic }}
    scores:
      - {name: depth, description: How deep is it?, options: {1: shallow, 4: deep}}
      - {name: tone, description: How kind is it?, options: {warm: kind, cold: curt}}
profilers:
  - {model_alias: writer, summary_score_sample_size: 3}
