# By default, a history shard polls for tasks at most 20 times a second, and a task queue has four partitions, which is
# more than the workers of one of Berth's queues can poll.
history.transferProcessorMaxPollRPS: [{ value: 1000 }]
history.timerProcessorMaxPollRPS: [{ value: 1000 }]
matching.numTaskqueueReadPartitions: [{ value: 1 }]
matching.numTaskqueueWritePartitions: [{ value: 1 }]
# By default, a workflow task's timeout grows by up to 10 minutes after workers have repeatedly crashed during that task.
history.workflowTaskRetryMaxInterval: [{ value: 1s }]
