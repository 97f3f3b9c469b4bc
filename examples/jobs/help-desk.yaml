# Questions to a help desk, and their answers, as a training file.
model_configs:
  - alias: writer
    provider: mock
    model: any

columns:
  - name: topic
    column_type: sampler
    sampler_type: category
    params:
      values: [a late parcel, a refund, a lost password, a wrong size]

  - name: mood
    column_type: sampler
    sampler_type: category
    params:
      values: [calm, worried, annoyed]

  - name: question
    column_type: llm-text
    model_alias: writer
    prompt: "Write a short message to a shop about {{ topic }}. The customer is {{ mood }}. Give only the message."

  - name: answer
    column_type: llm-text
    model_alias: writer
    system_prompt: You work at a shop's help desk. Answer in at most four sentences.
    prompt: "{{ question }}"

processors:
  - name: sft
    processor_type: export
    splits: {train: 0.9, test: 0.1}
    template:
      messages:
        - {role: user, content: "{{ question }}"}
        - {role: assistant, content: "{{ answer }}"}
