# Every form that the page knows, and text that would be markup if the page let it.
model_configs:
  - {alias: writer, provider: mock, model: any}
  - {alias: painter, provider: mock, model: paints, inference_parameters: {generation_type: image}}

seed_config:
  source: {seed_type: local, path: seeds.jsonl}

columns:
  - name: answer
    column_type: llm-text
    model_alias: writer
    system_prompt: Be brief.
    prompt: "Question {{ id }} on {{ topic }}: {{ note }}"
    with_trace: all_messages
  - {name: program, column_type: llm-code, code_lang: python, model_alias: writer, prompt: "Solve {{ id }}"}
  - name: grade
    column_type: llm-judge
    model_alias: writer
    prompt: "{{ answer }}"
    scores:
      - {name: Clarity, description: Whether it is clear., options: {1: It is not, 2: In part, 3: It is}}
  - name: check
    column_type: validation
    target_columns: [sql]
    validator_type: code
    validator_params: {code_lang: "sql:sqlite"}
  - {name: picture, column_type: image, model_alias: painter, prompt: "{{ topic }}"}

steps:
  - keep: "{{ topic != 'spam' }}"
  - distinct: {columns: [title]}
