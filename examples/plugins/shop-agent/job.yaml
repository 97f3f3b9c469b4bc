# Conversations in which the model looked something up, as a training file for tool use.
plugins:
  - path: shop-agent.wasm
    grants: {folders: {shop: shop}}

model_configs:
  - {alias: clerk, model: any, provider: mock}

columns:
  - name: question
    column_type: sampler
    sampler_type: category
    params:
      values: ["What does a chain cost?", "Do you have rim brake pads?", "How much are two tubes?"]

  - {name: answer, column_type: shop-agent, source: question, model_alias: clerk}

steps:
  - keep: "{{ answer__searches > 0 }}"

processors:
  - name: sft
    processor_type: export
    template:
      messages: "{{ answer__trace }}"
