"""The workbench: a workspace's pages and its HTTP API, which `kgmill serve` serves."""
