"""PKGC: a pretrained language model that judges triples written as prompts (Lv et al. 2022)."""
