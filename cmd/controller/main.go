// Command controller is tekton-syncer's Deployment on the hub.
package main

import "github.com/tekton-syncer/tekton-syncer/pkg/controller"

func main() { controller.Main() }
