"""Files and folders: atomic writes, manifests, shards, format versions and their migrations."""
