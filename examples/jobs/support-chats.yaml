model_configs:
  - {alias: writer, provider: mock, model: any}

columns:
  - name: tmp_mood
    column_type: sampler
    sampler_type: category
    params: {values: [calm, furious]}

  - name: complaint
    column_type: llm-text
    model_alias: writer
    prompt: Write a {{ tmp_mood }} complaint about a late parcel.

  - name: reply
    column_type: llm-text
    model_alias: writer
    prompt: "Answer this customer: {{ complaint }}"

  # ANCHOR: skip
  - name: escalation
    column_type: llm-text
    model_alias: writer
    prompt: "Brief a manager on: {{ complaint }}"
    skip:
      when: "{{ tmp_mood == 'calm' }}"
      value: not needed
  # ANCHOR_END: skip

# ANCHOR: processors
processors:
  - name: chat
    processor_type: schema_transform
    template:
      messages:
        - {role: user, content: "{{ complaint }}"}
        - {role: assistant, content: "{{ reply }}"}

  - name: tidy
    processor_type: drop_columns
    column_names: ["tmp_*"]
# ANCHOR_END: processors
