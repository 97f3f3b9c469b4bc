providers:
  - name: calendar
    provider_type: stdio
    command: python3
    args: [examples/tools/calendar_server.py]
