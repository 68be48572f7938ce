// Protogen compiles .proto files to Go without protoc.
//
// Usage, from the repository's root:
//
//	protogen FILE.proto...
//
// Each result lands beside its source. Imports are relative to the working
// directory.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/pluginpb"
)

func main() {
	log.SetFlags(0)
	if err := generate(os.Args[1:]); err != nil {
		log.Fatalf("protogen: %v", err)
	}
}

// module goes before each path. Protobuf has one registry for the whole program,
// and a bare "internal/wire/link.proto" could be an importer's file too.
const module = "github.com/muster/muster/"

func local(path string) string { return filepath.FromSlash(strings.TrimPrefix(path, module)) }

func generate(paths []string) error {
	if len(paths) == 0 {
		return errors.New("no .proto files given")
	}
	for i, path := range paths {
		paths[i] = module + path
	}
	request, err := compile(paths)
	if err != nil {
		return err
	}
	response, err := runPlugin(request)
	if err != nil {
		return err
	}
	for _, file := range response.GetFile() {
		if err := os.WriteFile(local(file.GetName()), []byte(file.GetContent()), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func compile(paths []string) (*pluginpb.CodeGeneratorRequest, error) {
	open := func(path string) (io.ReadCloser, error) { return os.Open(local(path)) }
	compiler := protocompile.Compiler{
		Resolver:       protocompile.WithStandardImports(&protocompile.SourceResolver{Accessor: open}),
		SourceInfoMode: protocompile.SourceInfoStandard, // carries the comments over
	}
	files, err := compiler.Compile(context.Background(), paths...)
	if err != nil {
		return nil, err
	}
	request := &pluginpb.CodeGeneratorRequest{FileToGenerate: paths, Parameter: new("paths=source_relative")}
	seen := map[string]bool{}
	// A plugin wants each file after those that it imports.
	var add func(protoreflect.FileDescriptor)
	add = func(file protoreflect.FileDescriptor) {
		if seen[file.Path()] {
			return
		}
		seen[file.Path()] = true
		for i := range file.Imports().Len() {
			add(file.Imports().Get(i).FileDescriptor)
		}
		request.ProtoFile = append(request.ProtoFile, protodesc.ToFileDescriptorProto(file))
	}
	for _, file := range files {
		add(file)
	}
	return request, nil
}

// runPlugin uses the protoc-gen-go of the working directory's module, so that
// the generated code matches the protobuf runtime that it links.
func runPlugin(request *pluginpb.CodeGeneratorRequest) (*pluginpb.CodeGeneratorResponse, error) {
	in, err := proto.Marshal(request)
	if err != nil {
		return nil, err
	}
	plugin := exec.Command("go", "tool", "protoc-gen-go")
	plugin.Stdin, plugin.Stderr = bytes.NewReader(in), os.Stderr
	out, err := plugin.Output()
	if err != nil {
		return nil, fmt.Errorf("protoc-gen-go: %w", err)
	}
	response := &pluginpb.CodeGeneratorResponse{}
	if err := proto.Unmarshal(out, response); err != nil {
		return nil, err
	}
	if response.Error != nil {
		return nil, fmt.Errorf("protoc-gen-go: %s", response.GetError())
	}
	return response, nil
}
