# Support tickets, cleared of contact details, with a refined reply and a subject line.
# `cargo xtask plugins rust` builds the two plugins.
plugins:
  - path: ../../target/plugins/redact.wasm
  - path: ../../target/plugins/refine.wasm

model_configs:
  - alias: writer
    provider: mock
    model: small
    inference_parameters:
      max_parallel_requests: 8
      max_tokens: 300

seed_config:
  source:
    seed_type: local
    path: tickets.csv

columns:
  - name: tone
    column_type: sampler
    sampler_type: category
    params:
      values: [warm, brisk, formal]

  - name: clean_message
    column_type: redact
    source: message

  - name: reply
    column_type: refine
    source: clean_message
    model_alias: writer
    instructions: Answer this bike shop customer in two sentences, and name one next step.

  - name: subject
    column_type: llm-text
    model_alias: writer
    prompt: |
      Write a {{ tone }} subject line of at most eight words for this reply about a {{ product }}:
      {{ reply }}
