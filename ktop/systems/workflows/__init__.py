"""What a workflow engine itself waits for: Argo's locks, and the TaskRuns of a Tekton PipelineRun."""
