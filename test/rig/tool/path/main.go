// Command path prints the executable of a pinned tool, fetching or building it if need be.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/tekton-syncer/tekton-syncer/test/rig/tool"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: path TOOL...")
	}
	for _, name := range os.Args[1:] {
		path, err := tool.Path(context.Background(), tool.Name(name), os.Stderr)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(path)
	}
}
