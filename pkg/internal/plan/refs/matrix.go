package refs

import pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"

// combinations gives the params that a matrix adds to each of a task's runs. There is at least one run.
func (b *budget) combinations(task *pipelinev1.PipelineTask, passes ...pass) []pipelinev1.Params {
	single := []pipelinev1.Params{nil}
	if !task.IsMatrixed() {
		return single
	}

	var matrix pipelinev1.Matrix
	var values, included int
	for _, param := range task.Matrix.Params {
		param.Value = b.expandValue(param.Value, passes...)
		if param.Value.Type != pipelinev1.ParamTypeArray {
			// A task's result. It stands for all its values, so that only names made from it are unknown.
			param.Value = pipelinev1.ParamValue{Type: pipelinev1.ParamTypeArray, ArrayVal: []string{param.Value.StringVal}}
		}
		if len(param.Value.ArrayVal) == 0 {
			return single
		}
		values += len(param.Value.ArrayVal)
		matrix.Params = append(matrix.Params, param)
	}
	for _, include := range task.Matrix.Include {
		var expanded pipelinev1.IncludeParams
		for _, param := range include.Params {
			param.Value = stringValue(b.expand(param.Value.StringVal, passes...))
			expanded.Params = append(expanded.Params, param)
		}
		included += 1 + len(include.Params)
		matrix.Include = append(matrix.Include, expanded)
	}

	if values+included > maxMatrixValues || matrix.CountCombinations() > MaxCombinations {
		b.refuse("the matrix of task %q has more than %d combinations or %d values", clip(task.Name), MaxCombinations,
			maxMatrixValues)
		return single
	}
	// Tekton copies each combination once for every param, and compares it with every include.
	// An include can add a combination that the count leaves out.
	if params := len(matrix.Params); params > 0 {
		b.spend((matrix.CountCombinations() + len(matrix.Include)) * (params*params + included) * costOfCombining)
	}
	if b.exhausted() {
		return single
	}
	return matrix.FanOut()
}
