# Questions and answers from a model that has a price. The mock charges nothing, and these prices are made up.
# ANCHOR: model
model_configs:
  - alias: writer
    provider: mock
    model: any
    price: {input: 2.50, output: 10.00, cached_input: 1.25, batch_input: 1.25, batch_output: 5.00}
# ANCHOR_END: model

columns:
  - name: topic
    column_type: sampler
    sampler_type: category
    params:
      values: [tides, volcanoes, glaciers, deserts]

  - name: question
    column_type: llm-text
    model_alias: writer
    prompt: "Write one question that a child might ask about {{ topic }}."

  - name: answer
    column_type: llm-text
    model_alias: writer
    prompt: "Answer this in three sentences: {{ question }}"
