package main

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// excluded is the name that VolSync leaves out, at any depth.
const excluded = "lost+found"

// pack archives what is in a folder, but not the folder itself, nor sockets. It returns the errors of the files that it can't read.
func pack(dir string, to io.Writer) (unread []error, err error) {
	archive, firstNames := tar.NewWriter(to), map[uint64]string{}
	// An fs.FS would refuse a name that isn't UTF-8, which restic keeps.
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		name, _ := filepath.Rel(dir, path) // The walk stays inside the folder.
		switch {
		case err != nil:
			unread = append(unread, err)
			return nil
		case entry.Name() == excluded && entry.IsDir():
			return fs.SkipDir
		case name == "." || entry.Name() == excluded || entry.Type() == fs.ModeSocket:
			return nil
		}
		header, content, err := describe(dir, name, firstNames)
		if err != nil {
			unread = append(unread, err)
			return nil
		}
		if err = archive.WriteHeader(header); content == nil {
			return err
		}
		if err == nil {
			err = copyAsDescribed(archive, content, header.Size)
		}
		return errors.Join(err, content.Close())
	})
	return unread, errors.Join(err, archive.Close())
}

// copyAsDescribed copies a file that may have grown or shrunk since its size was taken.
func copyAsDescribed(to io.Writer, file io.Reader, size int64) error {
	copied, err := io.CopyN(to, file, size)
	if errors.Is(err, io.EOF) {
		_, err = to.Write(make([]byte, size-copied))
	}
	return err
}

// describe returns a file's header, and its content if it has any. firstNames holds the name under which each inode was archived.
func describe(dir, name string, firstNames map[uint64]string) (*tar.Header, fs.File, error) {
	path := filepath.Join(dir, name)
	info, err := os.Lstat(path)
	if err != nil {
		return nil, nil, err
	}
	target, _ := os.Readlink(path) // Only a symbolic link has one.
	header, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return nil, nil, err
	}
	header.Name = name
	if header.Typeflag != tar.TypeReg {
		return header, nil, nil
	}
	inode := info.Sys().(*syscall.Stat_t).Ino
	if first := firstNames[inode]; first != "" {
		header.Typeflag, header.Linkname, header.Size = tar.TypeLink, first, 0
		return header, nil, nil
	}
	content, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	firstNames[inode] = name
	return header, content, nil
}

// unpack fills a folder, and reports each file that it fails on. Other files in the folder stay.
func unpack(from io.Reader, dir string, report func(name string, err error)) error {
	archive := tar.NewReader(from)
	var created []*tar.Header
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		if err := create(dir, header, archive); err != nil {
			report(header.Name, err)
			continue
		}
		created = append(created, header)
	}
	// A folder comes after its files, since its mode may shut them off.
	for _, header := range slices.Backward(created) {
		// Only root is expected to give files their owners, and it is whether or not it has the capability.
		if err := setMetadata(filepath.Join(dir, header.Name), header); err != nil && (os.Geteuid() == 0 || !errors.Is(err, fs.ErrPermission)) {
			report(header.Name, err)
		}
	}
	return nil
}

func create(dir string, header *tar.Header, content io.Reader) error {
	path := filepath.Join(dir, header.Name)
	if header.Typeflag == tar.TypeDir {
		return os.MkdirAll(path, 0o700)
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeSymlink:
		return os.Symlink(header.Linkname, path)
	case tar.TypeLink:
		return os.Link(filepath.Join(dir, header.Linkname), path)
	case tar.TypeFifo:
		return syscall.Mkfifo(path, 0o600)
	case tar.TypeChar, tar.TypeBlock:
		return &fs.PathError{Op: "mknod", Path: path, Err: syscall.EPERM}
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

func setMetadata(path string, header *tar.Header) error {
	err := os.Lchown(path, header.Uid, header.Gid)
	if header.Typeflag == tar.TypeSymlink {
		return err
	}
	return errors.Join(err, os.Chtimes(path, header.ModTime, header.ModTime), os.Chmod(path, header.FileInfo().Mode()))
}
