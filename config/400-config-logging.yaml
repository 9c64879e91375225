apiVersion: v1
kind: ConfigMap
metadata:
  name: config-logging
  namespace: syncer-service
  labels:
    app.kubernetes.io/name: tekton-syncer
data:
  # Read at start. Sampling is off because it would drop audit lines in a burst.
  zap-logger-config: |
    {
      "level": "info",
      "encoding": "json",
      "sampling": null,
      "disableStacktrace": true,
      "outputPaths": ["stdout"],
      "errorOutputPaths": ["stderr"],
      "encoderConfig": {
        "timeKey": "time",
        "levelKey": "level",
        "nameKey": "logger",
        "callerKey": "caller",
        "messageKey": "message",
        "levelEncoder": "lowercase",
        "timeEncoder": "iso8601",
        "durationEncoder": "string",
        "callerEncoder": "short"
      }
    }
  # debug, info, warn or error. It applies without a restart. Audit lines are at info.
  loglevel.syncer: info
