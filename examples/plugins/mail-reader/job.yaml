# Each archive becomes its messages, and each new question a row of a training file.
plugins:
  - path: mail-reader.wasm
    grants: {folders: {mail: mail}}

model_configs:
  - {alias: mechanic, model: any, provider: mock}

seed_config:
  source: {seed_type: directory, path: mail, file_pattern: "*.mbox"}

columns:
  - {name: messages, column_type: mail-reader, source: relative_path}

steps:
  - expand: {column: messages, as: mail}
  - keep: "{{ not mail.is_reply and mail.body | length > 0 }}"
  - columns:
      - {name: question, column_type: expression, expr: "{{ mail.body }}"}
  - distinct: {columns: [question]}
  - columns:
      - name: answer
        column_type: llm-text
        model_alias: mechanic
        system_prompt: You work in a bicycle shop. Answer the customer briefly.
        prompt: "{{ question }}"

processors:
  - name: sft
    processor_type: export
    template:
      messages:
        - {role: user, content: "{{ question }}"}
        - {role: assistant, content: "{{ answer }}"}
