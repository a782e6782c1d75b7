package main

import "syscall"

func bind(source, target string) error {
	return syscall.Mount(source, target, "", syscall.MS_BIND, "")
}

func makeReadOnly(target string) error {
	return syscall.Mount("", target, "", syscall.MS_BIND|syscall.MS_REMOUNT|syscall.MS_RDONLY, "")
}
