data_designer:
  columns:
  - column_type: sampler
    conditional_params: {}
    convert_to: null
    drop: false
    name: stars
    params:
      sampler_type: category
      values:
      - 1
      - 2
      - 3
      - 4
      - 5
      weights: null
    propagate_skip: true
    sampler_type: category
    skip: null
  - column_type: sampler
    conditional_params: {}
    convert_to: null
    drop: false
    name: nights
    params:
      mean: 3.0
      sampler_type: poisson
    propagate_skip: true
    sampler_type: poisson
    skip: null
  - column_type: expression
    drop: false
    dtype: float
    expr: '{{ rate * (nights + 1) }}'
    name: bill
    propagate_skip: true
    skip: null
  - column_type: llm-text
    drop: false
    extract_reasoning_content: false
    model_alias: guest
    multi_modal_context: null
    name: review
    prompt: Review room {{ room_code }} with {{ stars }} stars.{% if sea_view %} Mention
      the sea.{% endif %}
    propagate_skip: true
    skip: null
    system_prompt: null
    tool_alias: null
    with_trace: last_message
  - column_type: llm-structured
    drop: false
    extract_reasoning_content: false
    model_alias: clerk
    multi_modal_context: null
    name: complaint
    output_format:
      properties:
        quotes:
          items:
            type: string
          title: Quotes
          type: array
        refund:
          title: Refund
          type: number
        severity:
          maximum: 5
          minimum: 1
          title: Severity
          type: integer
        topic:
          enum:
          - noise
          - bed
          - breakfast
          title: Topic
          type: string
      required:
      - topic
      - severity
      - refund
      - quotes
      title: Complaint
      type: object
    prompt: 'File the complaint in: {{ review }}'
    propagate_skip: true
    skip:
      value: null
      when: '{{ floor == 2 }}'
    system_prompt: null
    tool_alias: null
    with_trace: none
  - column_type: expression
    drop: false
    dtype: bool
    expr: '{{ complaint.severity > 3 }}'
    name: urgent
    propagate_skip: true
    skip: null
  - column_type: llm-text
    drop: false
    extract_reasoning_content: false
    model_alias: clerk
    multi_modal_context: null
    name: apology
    prompt: Apologise for the {{ complaint.topic }}.
    propagate_skip: true
    skip:
      value: none needed
      when: '{{ floor == 1 }}'
    system_prompt: null
    tool_alias: null
    with_trace: none
  constraints: null
  model_configs:
  - alias: guest
    inference_parameters:
      extra_body: null
      generation_type: chat-completion
      max_parallel_requests: 4
      max_tokens: null
      temperature:
        distribution_type: manual
        params:
          values:
          - 0.2
          - 0.9
          weights:
          - 0.25
          - 0.75
      timeout: null
      top_p: null
    model: mock-model
    provider: local
    skip_health_check: false
  - alias: clerk
    inference_parameters:
      extra_body: null
      generation_type: chat-completion
      max_parallel_requests: 4
      max_tokens: 300
      temperature: null
      timeout: null
      top_p: null
    model: mock-model
    provider: local
    skip_health_check: false
  processors:
  - column_names:
    - notes
    name: tidy
    processor_type: drop_columns
  profilers: null
  seed_config:
    sampling_strategy: shuffle
    selection_strategy: null
    source:
      path: rooms.csv
      seed_type: local
  tool_configs: []
library_version: 0.9.7
