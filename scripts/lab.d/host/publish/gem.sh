# shellcheck shell=bash
# A gem source with lab-hello 1.0.0.
site_directory=$1

echo 'puts "hello from gem"' | install -D /dev/stdin bin/lab-hello-gem
cat >lab-hello.gemspec <<'RUBY'
Gem::Specification.new("lab-hello", "1.0.0") do |spec|
  spec.summary = "Prints a greeting."
  spec.authors = ["Lab"]
  spec.executables = ["lab-hello-gem"]
end
RUBY
mkdir "$site_directory/gems"
gem build lab-hello.gemspec --output "$site_directory/gems/lab-hello-1.0.0.gem"
gem generate_index --directory "$site_directory"
