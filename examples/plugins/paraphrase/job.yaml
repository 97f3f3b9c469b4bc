plugins:
  - path: paraphrase.wasm

model_configs:
  - {alias: writer, model: any, provider: mock}
  - alias: vectors
    model: any-embedder
    provider: mock
    inference_parameters: {generation_type: embedding}

columns:
  - name: question
    column_type: sampler
    sampler_type: category
    params:
      values: ["Where is my parcel?", "Can I change the address?"]

  - name: reworded
    column_type: paraphrase
    source: question
    model_alias: writer
    embedding_alias: vectors
    # The mock's vectors mean nothing. With a real model, remove this line.
    least_similarity: -1
