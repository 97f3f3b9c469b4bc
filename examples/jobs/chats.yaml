model_configs: [{alias: writer, provider: mock, model: any}]   # `mock` is built in, and needs no key
columns:
  - {name: topic, column_type: sampler, sampler_type: category, params: {values: [tides, bees, sourdough]}}
  - {name: age, column_type: sampler, sampler_type: uniform, params: {low: 8, high: 90}, convert_to: int}
  - {name: question, column_type: llm-text, model_alias: writer, prompt: "At age {{ age }}, ask about {{ topic }}."}
  - {name: answer, column_type: llm-text, model_alias: writer, prompt: "{{ question }}"}
steps: [{distinct: {columns: [question]}}]
processors:
  - name: sft
    processor_type: export
    template: {messages: [{role: user, content: "{{ question }}"}, {role: assistant, content: "{{ answer }}"}]}
