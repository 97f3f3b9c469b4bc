model_configs: [{alias: writer, provider: mock, model: any}]   # `mock` is built in, and needs no key
columns:
  - {name: topic, column_type: sampler, sampler_type: category, params: {values: [tides, bees, sourdough]}}
  - {name: question, column_type: llm-text, model_alias: writer, prompt: "Ask a question on {{ topic }}."}
  - {name: answer, column_type: llm-text, model_alias: writer, prompt: "{{ question }}"}
steps: [{distinct: {columns: [question]}}]
processors:
  - name: sft
    processor_type: export
    template: {messages: [{role: user, content: "{{ question }}"}, {role: assistant, content: "{{ answer }}"}]}
