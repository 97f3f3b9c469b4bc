model_configs:
  - {alias: assistant, provider: mock, model: any}

tool_configs:
  - tool_alias: dates
    providers: [calendar]
    allow_tools: [weekday]

columns:
  - name: day
    column_type: sampler
    sampler_type: datetime
    params: {start: 1990-01-01, end: 2030-01-01}
    convert_to: "%Y-%m-%d"

  - name: answer
    column_type: llm-text
    model_alias: assistant
    prompt: On which day of the week does {{ day }} fall?
    tool_alias: dates
    with_trace: all_messages
