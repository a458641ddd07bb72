"""Which edges does the data support?"""
