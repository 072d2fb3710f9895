apiVersion: v2
name: shop
version: 2.0.0
description: The next version, which renames that label.
