// Package bundle holds what an application needs beside its volumes: the instance's manifest, its schedules, its values and its Secrets.
//
// Capture takes them, and returns two things. The Description has no Secret's data, and an engine stores it where only the
// controller can write. The Bundle has the data, and travels in Secrets that a tenant may be able to change. The Description
// holds the Bundle's digest, so a Bundle that is forged or damaged is never opened.
//
// Both are read by later releases: add fields, and never change one.
package bundle
