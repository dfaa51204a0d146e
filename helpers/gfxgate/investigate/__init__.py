"""Commands that find the cause of a failure by running the pipeline again."""
