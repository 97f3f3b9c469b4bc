data_designer:
  columns:
  - column_type: sampler
    conditional_params: {}
    convert_to: null
    drop: false
    name: reference
    params:
      prefix: LN-
      sampler_type: uuid
      short_form: true
      uppercase: true
    propagate_skip: true
    sampler_type: uuid
    skip: null
  - column_type: sampler
    conditional_params: {}
    convert_to: null
    drop: false
    name: applicant
    params:
      age_range:
      - 21
      - 70
      city: null
      locale: en_US
      sampler_type: person_from_faker
      sex: null
    propagate_skip: true
    sampler_type: person_from_faker
    skip: null
  - column_type: sampler
    conditional_params: {}
    convert_to: null
    drop: false
    name: purpose
    params:
      sampler_type: category
      values:
      - car
      - home
      weights:
      - 0.6666666666666666
      - 0.3333333333333333
    propagate_skip: true
    sampler_type: category
    skip: null
  - column_type: sampler
    conditional_params: {}
    convert_to: null
    drop: false
    name: product
    params:
      category: purpose
      sampler_type: subcategory
      values:
        car:
        - new
        - used
        home:
        - roof
        - kitchen
    propagate_skip: true
    sampler_type: subcategory
    skip: null
  - column_type: sampler
    conditional_params: {}
    convert_to: null
    drop: false
    name: income
    params:
      decimal_places: 2
      dist_name: lognorm
      dist_params:
        s: 0.4
        scale: 40000
      sampler_type: scipy
    propagate_skip: true
    sampler_type: scipy
    skip: null
  - column_type: sampler
    conditional_params:
      purpose == 'home':
        decimal_places: null
        high: 30000.0
        low: 5000.0
        sampler_type: uniform
    convert_to: int
    drop: false
    name: amount
    params:
      decimal_places: null
      high: 20000.0
      low: 1000.0
      sampler_type: uniform
    propagate_skip: true
    sampler_type: uniform
    skip: null
  - column_type: sampler
    conditional_params: {}
    convert_to: null
    drop: false
    name: defaults
    params:
      decimal_places: null
      dist_name: geom
      dist_params:
        p: 0.7
      sampler_type: scipy
    propagate_skip: true
    sampler_type: scipy
    skip: null
  - column_type: sampler
    conditional_params: {}
    convert_to: null
    drop: false
    name: applied
    params:
      end: '2025-01-01'
      sampler_type: datetime
      start: '2024-01-01'
      unit: h
    propagate_skip: true
    sampler_type: datetime
    skip: null
  - column_type: sampler
    conditional_params: {}
    convert_to: '%d/%m/%Y'
    drop: false
    name: decided
    params:
      dt_max: 14
      dt_min: 1
      reference_column_name: applied
      sampler_type: timedelta
      unit: D
    propagate_skip: true
    sampler_type: timedelta
    skip: null
  - column_type: expression
    drop: false
    dtype: float
    expr: '{{ (amount / income) | round(3) }}'
    name: ratio
    propagate_skip: true
    skip: null
  - column_type: llm-text
    drop: false
    extract_reasoning_content: false
    model_alias: officer
    multi_modal_context: null
    name: letter
    prompt: Write to {{ applicant.first_name }} {{ applicant.last_name }} about {{
      reference }}, decided {{ decided }}.
    propagate_skip: true
    skip: null
    system_prompt: null
    tool_alias: null
    with_trace: none
  constraints:
  - constraint_type: column_inequality
    operator: lt
    rhs: income
    target_column: amount
  - constraint_type: scalar_inequality
    operator: gt
    rhs: 20000.0
    target_column: income
  model_configs:
  - alias: officer
    inference_parameters:
      extra_body: null
      generation_type: chat-completion
      max_parallel_requests: 4
      max_tokens: null
      temperature: null
      timeout: null
      top_p:
        distribution_type: uniform
        params:
          high: 1.0
          low: 0.8
    model: mock-model
    provider: local
    skip_health_check: false
  processors: null
  profilers: null
  seed_config: null
  tool_configs: []
library_version: 0.9.7
