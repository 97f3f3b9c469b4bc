model_configs:
  - alias: writer
    provider: mock
    model: any
    inference_parameters: {max_tokens: 200, max_parallel_requests: 16}

columns:
  - name: product
    column_type: sampler
    sampler_type: category
    params:
      values: [kettle, tent, desk lamp]

  - name: stars
    column_type: sampler
    sampler_type: category
    params:
      values: [1, 3, 5]
      weights: [1, 2, 4]

  - name: review
    column_type: llm-text
    model_alias: writer
    prompt: Write a short {{ stars }}-star review of a {{ product }}.

  - name: words
    column_type: expression
    expr: "{{ review.split() | length }}"
    dtype: int
