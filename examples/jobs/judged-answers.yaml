model_configs:
  - alias: model
    provider: local
    model: small
    inference_parameters: {max_tokens: 300, temperature: 0.3}

columns:
  - name: question
    column_type: sampler
    sampler_type: category
    params:
      values: ["What colour is a ripe banana?", "Which planet do we live on?"]

  # ANCHOR: text
  - name: answer
    column_type: llm-text
    model_alias: model
    system_prompt: Answer in one short sentence.
    prompt: "{{ question }}"
  # ANCHOR_END: text

  # ANCHOR: judge
  - name: review
    column_type: llm-judge
    model_alias: model
    prompt: "Question: {{ question }}\nAnswer: {{ answer }}"
    native_structured_output: true
    scores:
      - name: Accuracy
        description: Whether the answer is true.
        options: {0: It is wrong, 1: It is partly right, 2: It is right}

  - name: keep
    column_type: expression
    expr: "{{ review.Accuracy.score == 2 }}"
    dtype: bool
  # ANCHOR_END: judge
