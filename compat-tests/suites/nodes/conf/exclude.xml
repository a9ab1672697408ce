<hosts><host><name>127.0.9.9</name></host></hosts>
