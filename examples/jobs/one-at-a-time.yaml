model_configs:
  - alias: writer
    provider: local
    model: small
    inference_parameters: {max_parallel_requests: 1, max_tokens: 200, temperature: 0}

columns:
  - name: animal
    column_type: sampler
    sampler_type: category
    params:
      values: [horse, duck, bee, dog]

  - name: legs
    column_type: llm-text
    model_alias: writer
    system_prompt: Answer in one short sentence.
    prompt: How many legs does a {{ animal }} have?
