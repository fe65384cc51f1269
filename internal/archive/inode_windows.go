package archive

import "io/fs"

// Only the CLI runs on Windows, where it packs its own user's files.
const noFollow = 0

// sharedInode finds no hard links, so each name is packed as a file of its own.
func sharedInode(fs.FileInfo) (id inode, shared bool) { return id, false }
