// Command path prints the executable of a pinned tool, or of one of the checkout's programs
// such as ./test/demo. It shows progress while it fetches or builds one.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/tekton-syncer/tekton-syncer/test/rig/tool"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: path TOOL|./PACKAGE...")
	}
	for _, name := range os.Args[1:] {
		path, err := find(context.Background(), name)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(path)
	}
}

func find(ctx context.Context, name string) (string, error) {
	if strings.HasPrefix(name, "./") {
		return tool.Build(ctx, name, false, os.Stderr)
	}
	return tool.Path(ctx, tool.Name(name), os.Stderr)
}
