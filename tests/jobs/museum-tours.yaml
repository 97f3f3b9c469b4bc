data_designer:
  columns:
  - column_type: sampler
    conditional_params: {}
    convert_to: null
    drop: false
    name: visitors
    params:
      n: 20
      p: 0.4
      sampler_type: binomial
    propagate_skip: true
    sampler_type: binomial
    skip: null
  - column_type: sampler
    conditional_params: {}
    convert_to: null
    drop: false
    name: donation
    params:
      dist_name: expon
      dist_params:
        scale: 12
      p: 0.9
      sampler_type: bernoulli_mixture
    propagate_skip: true
    sampler_type: bernoulli_mixture
    skip: null
  - column_type: sampler
    conditional_params: {}
    convert_to: str
    drop: false
    name: pace
    params:
      decimal_places: 1
      mean: 1.0
      sampler_type: gaussian
      stddev: 0.1
    propagate_skip: true
    sampler_type: gaussian
    skip: null
  - column_type: llm-text
    drop: true
    extract_reasoning_content: false
    model_alias: guide
    multi_modal_context:
    - column_name: swatch
      data_type: base64
      image_format: png
      modality: image
    name: label
    prompt: Write a wall label for colour {{ sku }}.
    propagate_skip: true
    skip: null
    system_prompt: null
    tool_alias: null
    with_trace: none
  - column_type: llm-structured
    drop: false
    extract_reasoning_content: true
    model_alias: guide
    multi_modal_context: null
    name: tour
    output_format:
      properties:
        open:
          type: boolean
        stops:
          items:
            properties:
              minutes:
                minimum: 5
                type: integer
              place:
                type: string
            required:
            - place
            - minutes
            type: object
          minItems: 2
          type: array
        title:
          type: string
      required:
      - title
      - stops
      - open
      type: object
    prompt: 'Plan a tour for {{ visitors }} that ends at: {{ label }}'
    propagate_skip: true
    skip: null
    system_prompt: null
    tool_alias: null
    with_trace: all_messages
  - column_type: expression
    drop: false
    dtype: str
    expr: '{% for stop in tour.stops %}{{ loop.index }}. {{ stop.place | title }}
      {% endfor %}'
    name: route
    propagate_skip: true
    skip: null
  - column_type: expression
    drop: false
    dtype: int
    expr: '{{ tour.stops[0].minutes }}'
    name: first_minutes
    propagate_skip: true
    skip: null
  constraints: null
  model_configs:
  - alias: guide
    inference_parameters:
      extra_body: null
      generation_type: chat-completion
      max_parallel_requests: 4
      max_tokens: null
      temperature: null
      timeout: null
      top_p: null
    model: mock-model
    provider: local
    skip_health_check: false
  processors:
  - name: chat
    processor_type: schema_transform
    template:
      messages:
      - content: '{{ label }}'
        role: user
      - content: '{{ tour }}'
        role: assistant
  - column_names:
    - swatch
    - '*__trace'
    name: tidy
    processor_type: drop_columns
  profilers: null
  seed_config:
    sampling_strategy: ordered
    selection_strategy:
      end: 1
      start: 0
    source:
      path: swatches.jsonl
      seed_type: local
  tool_configs: []
library_version: 0.9.7
