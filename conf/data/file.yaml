# Your own table, from data.path
source: file
