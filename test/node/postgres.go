package node

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/vworkspace-io/vworkspace-apiserver/test/node/image"
)

// ErrNoPostgres says that the machine lacks what PostgresImage copies.
var ErrNoPostgres = errors.New("there is no PostgreSQL in /usr/lib/postgresql; on Debian, run: apt-get install postgresql")

// PostgresImage returns an image with a shell and the machine's own PostgreSQL, which runs as user nobody. It isn't loaded yet.
func PostgresImage(ctx context.Context) (image.Image, error) {
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(servers) == 0 {
		return image.Image{}, ErrNoPostgres
	}
	home := filepath.Dir(filepath.Dir(servers[len(servers)-1]))
	machine, err := inspectHost()
	if err != nil {
		return image.Image{}, err
	}
	r := runtime{host: machine}
	errs := []error{r.listApplets(ctx)}
	i := r.busyboxImage("registry.test/postgres:" + filepath.Base(home))
	// The programs find the rest by their own paths.
	keep := func(path string) { i.Programs[strings.TrimPrefix(path, "/")] = path }
	for _, name := range []string{"postgres", "initdb", "pg_ctl", "pg_isready", "psql"} {
		program := filepath.Join(home, "bin", name)
		keep(program)
		i.Links["usr/local/bin/"+name] = program
		errs = append(errs, addLibraries(ctx, i, program))
	}
	keep(filepath.Join(home, "lib", "plpgsql.so"))
	keep(filepath.Join(home, "lib", "dict_snowball.so"))
	shared := filepath.Join("/usr/share/postgresql", filepath.Base(home))
	errs = append(errs, filepath.WalkDir(shared, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			keep(path)
		}
		return err
	}))
	return i, errors.Join(errs...)
}
