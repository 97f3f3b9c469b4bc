providers:
  - name: local
    provider_type: mock
