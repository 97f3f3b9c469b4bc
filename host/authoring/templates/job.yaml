plugins:
  - path: my-plugin.wasm

# The mock needs no key and no server. For a real model, name your provider and its model here.
model_configs:
  - alias: writer
    model: any
    provider: mock

columns:
  - name: note
    column_type: sampler
    sampler_type: category
    params:
      values: ["Your parcel is late.", "We cannot refund this.", "Send the form again."]

  # The keys after `column_type` are the plugin's configuration.
  - name: rewritten
    column_type: "my-plugin"
    source: note
    model_alias: writer
    tone: friendly
