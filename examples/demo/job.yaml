plugins:
  - path: redact.wasm
  - path: refine.wasm

model_configs:
  - alias: writer
    model: any
    provider: local
    inference_parameters: {max_parallel_requests: 4, max_tokens: 400, temperature: 0.3}

seed_config:
  source: {seed_type: local, path: tickets.csv}

columns:
  # A plugin that only computes. No model sees the customer's details.
  - name: clean
    column_type: redact
    source: message

  - name: subject
    column_type: llm-text
    model_alias: writer
    prompt: "Write a subject line of at most eight words for this {{ topic }} ticket: {{ clean }}"

  # A plugin that calls the model until its critic approves.
  - name: reply
    column_type: refine
    source: clean
    model_alias: writer
    instructions: You work in a bicycle shop. Answer the customer in two friendly sentences.

processors:
  - {name: hide_details, processor_type: drop_columns, column_names: [message]}
