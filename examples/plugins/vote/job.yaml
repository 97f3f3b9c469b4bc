plugins:
  - path: vote.wasm

model_configs:
  - {alias: judge, model: any, provider: mock}

columns:
  - name: review
    column_type: sampler
    sampler_type: category
    params:
      values: ["The brakes squeal.", "Rides like new, thanks!", "I collected it on Monday."]

  - name: mood
    column_type: vote
    source: review
    question: How does the customer feel?
    labels: [glad, neutral, cross]
    model_alias: judge
