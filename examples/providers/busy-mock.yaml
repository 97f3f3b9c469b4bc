providers:
  - name: mock
    provider_type: mock
    mock:
      latency: 0.2
      spread: 0.5
      slots: 24
      replies:
        - {share: 0.02, status: 502, body: "<html>Bad gateway</html>"}
        - {prompt_contains: password, status: 400}
      models:
        judge: {latency: 0.1, requests_per_second: 50, outages: [{from: 2, to: 5}]}
