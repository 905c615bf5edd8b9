"""From a call to the steps that a back end runs: variants, arguments, plans, queues and the recorder."""
