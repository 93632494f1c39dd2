"""Histories: conversion, validation, pruning and requests. The rules are in Rust; the hooks run here."""
