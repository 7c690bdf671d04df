version: 1
sources: [orders.py]
layout: code
