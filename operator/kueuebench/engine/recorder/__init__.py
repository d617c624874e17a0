"""The process that takes the timestamps. It sends a step's jobs, watches them, and passes the rows on.

It has one loop and no threads at work, and imports neither kopf nor pyarrow. The controller reaches it through
`remote.Recorder`; everything else here runs in the recorder's own process.
"""
