model_configs:
  - alias: writer
    provider: local
    model: small
    inference_parameters: {max_tokens: 120, temperature: 0.3}

columns:
  - name: city
    column_type: sampler
    sampler_type: category
    params:
      values: [Paris, Rome, Tokyo, Cairo]

  # ANCHOR: structured
  - name: facts
    column_type: llm-structured
    model_alias: writer
    prompt: Give facts about {{ city }}.
    native_structured_output: true
    output_format:
      type: object
      properties:
        country: {type: string, maxLength: 40}
        is_capital: {type: boolean}
      required: [country, is_capital]
      additionalProperties: false
  # ANCHOR_END: structured

  # ANCHOR: expression
  - name: label
    column_type: expression
    expr: "{{ city }}, {{ facts.country }}{{ ' (capital)' if facts.is_capital }}"
  # ANCHOR_END: expression
