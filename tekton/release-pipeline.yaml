# Releases tekton-syncer. README.md beside this file says how to start it.
apiVersion: tekton.dev/v1
kind: Pipeline
metadata:
  name: tekton-syncer-release
spec:
  description: Tests a revision, publishes its image, and writes release.yaml.
  params:
    - name: gitURL
      type: string
      description: The repository to release.
      default: https://github.com/tekton-syncer/tekton-syncer
    - name: gitRevision
      type: string
      description: The commit to release.
    - name: versionTag
      type: string
      description: The version, such as v0.1.0. It is also the image's tag.
    - name: imageRepository
      type: string
      description: Where the image goes, without a tag.
    - name: platforms
      type: string
      description: The platforms to build for.
      default: linux/amd64,linux/arm64
    - name: goImage
      type: string
      description: An image with Go, gcc, git and make.
      default: docker.io/library/golang:1.26
  workspaces:
    - name: workarea
      description: Holds the checkout and the caches. It receives bucket/VERSION/release.yaml.
    - name: release-images-secret
      description: A Secret with a config.json that may push to imageRepository.
  results:
    - name: commit-sha
      description: The commit that was released.
      value: $(tasks.git-clone.results.commit)
    - name: image
      description: The image, with its digest.
      value: $(tasks.publish.results.image)
    - name: release-file
      description: The path of release.yaml in the workarea.
      value: $(tasks.publish.results.release-file)
  tasks:
    - name: git-clone
      params:
        - {name: url, value: $(params.gitURL)}
        - {name: revision, value: $(params.gitRevision)}
        - {name: goImage, value: $(params.goImage)}
      workspaces:
        - name: workarea
      taskSpec:
        params:
          - {name: url, type: string}
          - {name: revision, type: string}
          - {name: goImage, type: string}
        workspaces:
          - name: workarea
        results:
          - name: commit
        steps:
          - name: clone
            image: $(params.goImage)
            workingDir: $(workspaces.workarea.path)/git
            env:
              - {name: URL, value: $(params.url)}
              - {name: REVISION, value: $(params.revision)}
            script: |
              #!/bin/sh
              set -eu
              git init --quiet
              git fetch --depth=1 -- "$URL" "$REVISION"
              git checkout --quiet --detach FETCH_HEAD
              printf %s "$(git rev-parse HEAD)" >"$(results.commit.path)"

    - name: test
      runAfter: [git-clone]
      timeout: 2h
      params:
        - {name: goImage, value: $(params.goImage)}
      workspaces:
        - name: workarea
      taskSpec:
        params:
          - {name: goImage, type: string}
        workspaces:
          - name: workarea
        steps:
          - name: test
            image: $(params.goImage)
            workingDir: $(workspaces.workarea.path)/git
            env:
              - {name: XDG_CACHE_HOME, value: $(workspaces.workarea.path)/cache}
              - {name: GOMODCACHE, value: $(workspaces.workarea.path)/cache/mod}
            command: [make, vet, test]

    - name: publish
      runAfter: [test]
      taskRef:
        name: tekton-syncer-publish
      params:
        - {name: versionTag, value: $(params.versionTag)}
        - {name: imageRepository, value: $(params.imageRepository)}
        - {name: platforms, value: $(params.platforms)}
        - {name: goImage, value: $(params.goImage)}
      workspaces:
        - name: workarea
        - name: release-images-secret
