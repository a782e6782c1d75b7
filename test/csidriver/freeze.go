package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// freezePatience is how long a process may take to finish the write that it is in.
const freezePatience = 30 * time.Second

// freezeUsers holds the processes of the containers that mount a directory still, so that a copy
// of it is of one moment, as a real snapshot is. Thaw must be called even after an error.
func freezeUsers(dir string) (thaw func(), err error) {
	frozen := map[int]bool{}
	thaw = func() {
		for pid := range frozen {
			// It may have been killed since.
			_ = syscall.Kill(pid, syscall.SIGCONT)
		}
	}
	// A process may fork as it is stopped, so the search goes on until one that began with all of them still finds no other.
	for deadline, wasStill := time.Now().Add(freezePatience), false; time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		isStill := true
		for _, pid := range usersOf(dir) {
			if !isStopped(pid) {
				_ = syscall.Kill(pid, syscall.SIGSTOP)
				frozen[pid], isStill = true, false
			}
		}
		if isStill && (wasStill || len(frozen) == 0) {
			return thaw, nil
		}
		wasStill = isStill
	}
	return thaw, fmt.Errorf("the processes that use %s did not come to rest", dir)
}

// usersOf lists the processes of containers, each of which has a PID namespace of its own, that have a directory mounted.
func usersOf(dir string) (pids []int) {
	own, _ := os.Readlink("/proc/self/ns/pid")
	// A mount names its source from the root of the file system, and a subPath mount goes on below it.
	source := "/" + filepath.Join(filepath.Base(filepath.Dir(dir)), filepath.Base(dir))
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		if namespace, err := os.Readlink(process + "/ns/pid"); err != nil || namespace == own {
			continue
		}
		mounts, _ := os.ReadFile(process + "/mountinfo")
		if text := string(mounts); strings.Contains(text, source+" ") || strings.Contains(text, source+"/") {
			pid, _ := strconv.Atoi(filepath.Base(process))
			pids = append(pids, pid)
		}
	}
	return pids
}

// isStopped is also true of a process that has ended, or that waits for the child of a vfork, which may be stopped before it can exec.
func isStopped(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return true
	}
	state := stat[bytes.LastIndexByte(stat, ')')+2]
	waitsIn, _ := os.ReadFile(fmt.Sprintf("/proc/%d/wchan", pid))
	isForking := bytes.Contains(waitsIn, []byte("clone")) || bytes.Contains(waitsIn, []byte("fork"))
	return strings.IndexByte("TZX", state) >= 0 || state == 'D' && isForking
}
