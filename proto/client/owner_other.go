//go:build !unix

package client

// ownedByUser is false where no supervisor can run.
func ownedByUser(string) bool { return false }
