"""The client. tools/generate.py derives the package _sync from these modules, all but runtime."""
